# The pipeline on KubeRay. Build MY-IMAGE from this checkout with:
#   FROM rayproject/ray:2.61.0-py311-cpu
#   COPY --chown=ray . /opt/textnets
#   RUN pip install -c /opt/textnets/constraints.txt /opt/textnets
# The service account needs the bucket, and MLflow must allow its name in --allowed-hosts.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: textnets-pipeline
spec:
  entrypoint: >-
    python /opt/textnets/jobs/pipeline.py s3://MY-BUCKET/raw
    --out s3://MY-BUCKET/amazon --name amazon
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    env_vars:
      TEXTNETS_STORAGE: s3://MY-BUCKET/textnets
      MLFLOW_TRACKING_URI: http://mlflow.mlflow.svc.cluster.local:5000
  rayClusterSpec:
    rayVersion: "2.61.0"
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
                limits: {cpu: "8", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: textnets
            restartPolicy: Never
            containers:
              - name: worker
                image: MY-IMAGE
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
