# One party's replica. Nothing here prepares an empty volume, since a key that has forgotten its votes could vote twice.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate
  labels: {app.kubernetes.io/name: quorate}
spec:
  # Never more: two processes with one key are a faulty member.
  replicas: 1
  serviceName: quorate
  # With the default policy, a pod that is not ready, as in a lost quorum, would never get an update.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: replica}
  template:
    metadata:
      labels: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: replica}
    spec:
      # A leader hands over before it stops.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: quorate
          image: localhost/quorate:latest
          args: [run, /etc/quorate/config/node.toml]
          env:
            - {name: QUORATE_PEER_LISTEN, value: "0.0.0.0:7100"}
            - {name: QUORATE_CLIENT_LISTEN, value: "0.0.0.0:7101"}
            - {name: QUORATE_METRICS_LISTEN, value: "0.0.0.0:7102"}
          ports:
            - {name: peers, protocol: UDP, containerPort: 7100}
            - {name: clients, protocol: UDP, containerPort: 7101}
            - {name: metrics, protocol: TCP, containerPort: 7102}
          # 15 minutes: a large store may have much to replay, and a start that is cut short begins again.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 180
          # Never /readyz, since a restart does not bring back a quorum.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "1", memory: 2Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/quorate/config, readOnly: true}
            - {name: secret, mountPath: /etc/quorate/secret, readOnly: true}
            - {name: data, mountPath: /var/lib/quorate}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: quorate}}
        - {name: secret, secret: {secretName: quorate, defaultMode: 0440}}
        - {name: data, persistentVolumeClaim: {claimName: quorate}}
        - {name: tmp, emptyDir: {}}
