#!/usr/bin/env bash
# Starts Ray on the allocation and runs one job there. With novelcap's environment active:
#   sbatch jobs/cluster/slurm.sbatch coco-figure4 --workspace /shared/workspace --data /shared/data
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

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))

start_ray() {
  # With this file in its home, Ray does not ask metadata services which cloud it is on.
  # shellcheck disable=SC2016
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c \
    'HOME=$(mktemp -d) && echo "{}" > "$HOME/ray_bootstrap_config.yaml" && exec ray start --block "$@"' \
    ray --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

wait_for_nodes() {
  for _ in $(seq 60); do
    if python -c 'import ray, sys; ray.init(sys.argv[1]); sys.exit(len(ray.nodes()) < int(sys.argv[2]))' \
      "$head:$port" "$1" 2>/dev/null; then
      return
    fi
    sleep 5
  done
  echo "error: Ray did not come up on $1 nodes." >&2
  exit 1
}

start_ray "${nodes[0]}" --head --node-ip-address="$head" --port="$port" --include-dashboard=false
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
