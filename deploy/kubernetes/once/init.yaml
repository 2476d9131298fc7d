# Run this by hand, once for each key, before the replica first starts. After a lost volume, use rejoin.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: quorate-init
  labels: {app.kubernetes.io/name: quorate}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: init}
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
          args:
            - node
            - init
            # The files that it writes here are not kept. The replica reads the ConfigMap's.
            - /tmp/node
            - --cluster=/etc/quorate/config/cluster.toml
            - --key=/etc/quorate/secret/key.pem
            - --data=/var/lib/quorate/data
            # Put in the fingerprint that the parties compared.
            - --fingerprint=FINGERPRINT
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
