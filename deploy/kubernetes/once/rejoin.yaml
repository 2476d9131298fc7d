# Run this by hand, with the replica stopped, after its volume was lost or was restored from a snapshot.
apiVersion: batch/v1
kind: Job
metadata:
  name: quorate-rejoin
  labels: {app.kubernetes.io/name: quorate}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: rejoin}
    spec:
      restartPolicy: Never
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
          args: [rejoin, /etc/quorate/config/node.toml]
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
