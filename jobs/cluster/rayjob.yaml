# Figure 4 on held-out MSCOCO, on a KubeRay cluster that lasts as long as the job. See docs/cluster.md.
# Replace REGISTRY and BUCKET. The secret `novelcap` holds RAY_AUTH_TOKEN, MLFLOW_TRACKING_URI and the AWS_* keys.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: coco-figure4
spec:
  entrypoint: >-
    novelcap run coco-figure4 --workspace s3://BUCKET/workspace --data s3://BUCKET/data
    resources.extract.gpus=1 resources.detector.gpus=1 resources.train.gpus=1 resources.wait_minutes=20
  shutdownAfterJobFinishes: true
  # A new attempt goes on from what the bucket holds.
  backoffLimit: 2
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: REGISTRY/novelcap:0.1.0
          env: &authentication
            - {name: RAY_AUTH_MODE, value: token}
          envFrom: &secrets
            - secretRef: {name: novelcap}
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      # The head runs the driver and METEOR, and no training.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/novelcap:0.1.0
              env: *authentication
              envFrom: *secrets
              resources:
                limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 50Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: REGISTRY/novelcap:0.1.0
                env: *authentication
                envFrom: *secrets
                resources:
                  limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 50Gi, nvidia.com/gpu: "1"}
