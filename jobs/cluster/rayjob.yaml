# Figure 4 on held-out MSCOCO, on a cluster that lasts as long as the job. Needs KubeRay 1.6 or later.
# Replace REGISTRY and BUCKET. The secret `novelcap` holds MLFLOW_TRACKING_URI and the AWS_* keys. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: coco-figure4
spec:
  entrypoint: >-
    novelcap run coco-figure4 --workspace s3://BUCKET/workspace --data s3://BUCKET/data
    resources.extract.gpus=1 resources.detector.gpus=1 resources.train.gpus=1 resources.wait_minutes=20
  shutdownAfterJobFinishes: true
  # KubeRay would run the whole job again after any failure, even one diverged trial. The job outlives a lost worker.
  # After a lost head, delete the RayJob and apply it again: it goes on from what the bucket holds.
  backoffLimit: 0
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: REGISTRY/novelcap:0.2.0
  rayClusterSpec:
    rayVersion: 2.61.0
    # The operator makes a token, uses it itself, and gives it to every pod and init container.
    authOptions: {mode: token}
    headGroupSpec:
      # The head runs the driver, and no training.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/novelcap:0.2.0
              envFrom: &secrets
                - secretRef: {name: novelcap}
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
                image: REGISTRY/novelcap:0.2.0
                envFrom: *secrets
                resources:
                  limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 50Gi, nvidia.com/gpu: "1"}
