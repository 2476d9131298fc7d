# It stands apart from the StatefulSet, because a Job must prepare it before the replica first starts.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: quorate
  labels: {app.kubernetes.io/name: quorate}
spec:
  # Use ReadWriteOnce if the storage driver lacks this mode. The replica also locks its data folder.
  accessModes: [ReadWriteOncePod]
  resources:
    requests: {storage: 20Gi}
