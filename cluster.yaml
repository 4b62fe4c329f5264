# An autoscaling AWS cluster: a CPU head with MLflow, and CPU and GPU workers from zero.
# Put your bucket's name in place of MY-BUCKET (once, below), then see docs/clusters.md.
cluster_name: textnets
max_workers: 6
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2  # the bucket's region
  availability_zone: us-west-2a  # One zone, since traffic between zones is slow and billed.
  cache_stopped_nodes: false
  # Ray's security group admits SSH and traffic between these nodes, and nothing else.

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu  # on every node; torch's wheels bring their own CUDA
  container_name: textnets
  run_options:
    - --env TEXTNETS_STORAGE=s3://MY-BUCKET/textnets
    - --env MLFLOW_TRACKING_URI=http://127.0.0.1:5000  # only drivers call it, and they run on the head
    - --env TEXTNETS_GPUS_PER_WORKER=1  # without it, nothing asks for the first GPU node
    - --env AWS_DEFAULT_REGION=us-west-2
    - --volume /home/ubuntu/mlflow:/home/ray/mlflow  # the registry's database, which the bucket mirrors

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 8}
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's latest base image for GPUs. The driver in Ray's default one cannot run torch's CUDA.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: textnets-head}  # both profiles come from jobs/aws_roles.yaml
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3}
  # Keep resources in step with InstanceType.
  cpus:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 32}
    node_config:
      InstanceType: m6i.8xlarge
      ImageId: *image
      IamInstanceProfile: {Name: textnets-worker}
      BlockDeviceMappings: *disk
  # There is only one kind of GPU node, because the autoscaler would fill DDP with small ones.
  # For one GPU, take g6e.2xlarge (8 CPUs). For eight on one node, take g6e.48xlarge (192 CPUs).
  gpus:
    docker: {worker_run_options: [--gpus all]}
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}
    labels: {textnets-gpus: "true"}  # Work that needs no GPU never rents such a node.
    node_config:
      InstanceType: g6e.12xlarge
      ImageId: *image
      IamInstanceProfile: {Name: textnets-worker}
      BlockDeviceMappings: *disk
      Placement: {GroupName: textnets}  # from jobs/aws_roles.yaml; it keeps the nodes close
      # For spot instances, uncomment this and train with a range such as --workers 4:8.
      # InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/textnets/pyproject.toml: ./pyproject.toml
  ~/textnets/constraints.txt: ./constraints.txt
  ~/textnets/mlflow_server.sh: ./jobs/mlflow_server.sh
cluster_synced_files: []

initialization_commands:
  - mkdir -p /home/ubuntu/mlflow

# Only textnets's dependencies, at the tested versions. Each job brings the code itself.
setup_commands:
  - sudo apt-get update -qq && sudo apt-get install -y -qq build-essential  # for Triton and the C kernels
  - >-
    python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")'
    < ~/textnets/pyproject.toml > /tmp/requirements.txt
  - pip install -c ~/textnets/constraints.txt -r /tmp/requirements.txt boto3
head_setup_commands:
  - conda install -y --override-channels -c conda-forge litestream=0.5
worker_setup_commands: []

head_start_ray_commands:
  - >-
    python -c 'import socket; socket.create_connection(("127.0.0.1", 5000))' 2>/dev/null ||
    (setsid nohup bash ~/textnets/mlflow_server.sh /home/ray/mlflow "$TEXTNETS_STORAGE"
    > ~/mlflow/server.log 2>&1 &)
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port 6379 --dashboard-host 127.0.0.1 --disable-usage-stats
    --autoscaling-config ~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address "$RAY_HEAD_IP:6379" --disable-usage-stats
