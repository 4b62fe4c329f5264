# The pipeline on KubeRay 1.5.1 or later. Build MY-IMAGE from this checkout with:
#   FROM rayproject/ray:2.61.0-py311-cpu
#   RUN sudo apt-get update && sudo apt-get install -y build-essential
#   ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
#   COPY --chown=ray . /opt/textnets
#   RUN pip install -c /opt/textnets/constraints.txt /opt/textnets
# Create the service account first, with access to the bucket. MLflow must allow its own name in
# --allowed-hosts. The pod that submits the job pulls MY-IMAGE too, as the default account.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: textnets-pipeline
spec:
  entrypoint: >-
    python /opt/textnets/jobs/pipeline.py s3://MY-BUCKET/raw
    --out s3://MY-BUCKET/amazon --name amazon --workers 8 --time 12h
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    env_vars:
      TEXTNETS_STORAGE: s3://MY-BUCKET/textnets
      TEXTNETS_GPUS_PER_WORKER: "1"
      MLFLOW_TRACKING_URI: http://mlflow.mlflow.svc.cluster.local:5000
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # without a token, the head aborts
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: textnets
          restartPolicy: Never
          containers:
            - name: head
              image: MY-IMAGE
              resources:
                # A shuffle spills about three times the corpus to the nodes' disks.
                limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 150Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: textnets
            restartPolicy: Never
            containers:
              - name: worker
                image: MY-IMAGE
                resources:
                  limits: {cpu: "16", memory: 64Gi, ephemeral-storage: 150Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        labels: {textnets-gpus: "true"}  # Work that needs no GPU never starts such a pod.
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: textnets
            restartPolicy: Never
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: worker
                image: MY-IMAGE
                resources:
                  limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 50Gi, nvidia.com/gpu: "1"}
