#!/usr/bin/env bash
# Starts Ray on the allocation and runs one job there. With novelcap's environment active:
#   sbatch jobs/cluster/slurm.sbatch coco-figure4 --workspace /shared/workspace --data /shared/data
# sbatch's own options, given before the script's name, replace those below.
#SBATCH --job-name=novelcap
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=2
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# Ray would take 30% of the whole node's memory for its object store, whatever Slurm granted. Only batches of images
# pass through it.
export OBJECT_STORE_MB=${OBJECT_STORE_MB:-4000}

# Runs on each node, in a step of its own.
ray_node() {
  # With this file in its home, Ray does not ask metadata services which cloud it is on.
  HOME=$(mktemp -d)
  echo '{}' >"$HOME/ray_bootstrap_config.yaml"
  # Ray would count all of the node's CPUs and GPUs, too.
  exec ray start --block --disable-usage-stats --object-store-memory=$((OBJECT_STORE_MB * 1000000)) \
    --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" "$@"
}

address_of() {
  python -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' \
    "$(sinfo --noheader --nodes="$1" --format=%o | sort -u)"
}

start_ray() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    bash -c "$(declare -f ray_node); ray_node \"\$@\"" ray --node-ip-address="$(address_of "$1")" "${@:2}" &
  steps+=($!)
}

wait_for_nodes() {
  local deadline=$((SECONDS + 600))
  until timeout 120 python -c 'import ray, sys; ray.init(sys.argv[1]); sys.exit(len(ray.nodes()) < int(sys.argv[2]))' \
    "$head:$port" "$1" 2>/dev/null; do
    if [ "$SECONDS" -gt "$deadline" ] || [ "$(jobs -pr | wc -l)" -lt "${#steps[@]}" ]; then
      echo "error: Ray did not come up on $1 nodes. Its own messages are above." >&2
      exit 1
    fi
    sleep 2
  done
}

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=$(address_of "${nodes[0]}")
# Different for two jobs that share a node.
port=$((20000 + SLURM_JOB_ID % 10000))
steps=()

start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$head:$port"
done
wait_for_nodes "${#nodes[@]}"

# Two minutes before the time limit the driver closes its runs. The same sbatch command goes on from there.
novelcap run "$@" --address "$head:$port" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"' TERM
wait "$driver"
