# What the Jobs of kubernetes.json mount, and a pod in which to run commands on it.
# Choose a storageClassName that many nodes can mount, and that user 1000 may write.
# The claim cutline-photos is yours to add. No fsGroup is set, as it would change every photo's group.
apiVersion: v1
kind: Namespace
metadata: { name: cutline }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: cutline-workspace, namespace: cutline }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 50Gi } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: cutline-cache, namespace: cutline }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 20Gi } }
---
# kubectl exec -n cutline shell -- cutline status
apiVersion: v1
kind: Pod
metadata: { name: shell, namespace: cutline }
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
  containers:
    - name: shell
      image: registry.example.org/cutline:cuda
      args: [sleep, infinity]
      envFrom: [{ secretRef: { name: cutline-env, optional: true } }]
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumeMounts:
        - { name: workspace, mountPath: /workspace }
        - { name: cache, mountPath: /cache }
        - { name: photos, mountPath: /photos }
  volumes:
    - { name: workspace, persistentVolumeClaim: { claimName: cutline-workspace } }
    - { name: cache, persistentVolumeClaim: { claimName: cutline-cache } }
    - { name: photos, persistentVolumeClaim: { claimName: cutline-photos } }
