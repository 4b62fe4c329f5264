# For `ray job submit --runtime-env jobs/runtime_env.yaml --working-dir .`
# The nodes already have the dependencies, and the job brings textnets itself.
excludes: [/docs, /tests, /scripts]
env_vars:
  PYTHONUNBUFFERED: "1"
  # On a cluster that does not set these itself:
  # MLFLOW_TRACKING_URI: http://mlflow.internal:5000
  # TEXTNETS_STORAGE: s3://MY-BUCKET/textnets
  # TEXTNETS_GPUS_PER_WORKER: "1"
