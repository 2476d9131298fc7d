# A replica is ready only once it hears from a quorum, so both Services must reach it while it is not.
apiVersion: v1
kind: Service
metadata:
  name: quorate
  labels: {app.kubernetes.io/name: quorate}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: replica}
  ports:
    - {name: peers, protocol: UDP, port: 7100, targetPort: peers}
    - {name: clients, protocol: UDP, port: 7101, targetPort: clients}
    - {name: metrics, protocol: TCP, port: 7102, targetPort: metrics}
---
# For the other parties, and clients outside. It leaves out the metrics, which have no authentication.
apiVersion: v1
kind: Service
metadata:
  name: quorate-public
  labels: {app.kubernetes.io/name: quorate}
spec:
  type: LoadBalancer
  # This keeps each caller's address, by which the replica limits handshakes.
  externalTrafficPolicy: Local
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: quorate, app.kubernetes.io/component: replica}
  ports:
    - {name: peers, protocol: UDP, port: 7100, targetPort: peers}
    - {name: clients, protocol: UDP, port: 7101, targetPort: clients}
