#!/usr/bin/env bash
# An MLflow server whose registry outlives its machine. Litestream copies each change of the
# database to the storage within about a second, and a new machine starts from that copy.
# Usage: mlflow_server.sh LOCAL_FOLDER STORAGE_URI [PORT]
set -euo pipefail
database=$1/mlflow.db replica=$2/mlflow-database
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

mkdir -p "$1"
litestream restore -if-db-not-exists -if-replica-exists -o "$database" "$replica"
exec litestream replicate -exec "mlflow server --host 127.0.0.1 --port ${3:-5000} \
  --backend-store-uri sqlite:///$database --artifacts-destination $2/mlflow" "$database" "$replica"
