# Deployments for a fleet. docs/scheduling.md has the set-up.
#
#   CUTLINE_ARCHIVE=/mnt/archive prefect deploy --all
#
# Workers need Cutline installed, and CUTLINE_HOME set to a workspace that they all share.
name: cutline

# The code is the installed package, so there is nothing to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

definitions:
  pools:
    cpu: &cpu
      name: cutline-cpu
      job_variables: &variables
        env: { DO_NOT_TRACK: "1" }
    gpu: &gpu
      name: cutline-gpu
      job_variables: *variables
  flows:
    caption: &caption
      entrypoint: cutline.flows.deployments.caption
      parameters:
        paths: ["{{ $CUTLINE_ARCHIVE }}"]
      # A night that finds the last one still running is skipped.
      concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    memory: &memory
      entrypoint: cutline.flows.deployments.build_memory
      concurrency_limit: 1
    benchmark: &benchmark
      entrypoint: cutline.flows.deployments.benchmark
      concurrency_limit: 1

deployments:
  - <<: *caption
    name: nightly
    work_pool: *cpu
    schedules:
      - { cron: "0 2 * * *", timezone: UTC, slug: nightly }
  - <<: *caption
    name: gpu
    work_pool: *gpu
  - <<: *memory
    name: cpu
    work_pool: *cpu
  - <<: *memory
    name: gpu
    work_pool: *gpu
  - <<: *benchmark
    name: cpu
    work_pool: *cpu
  - <<: *benchmark
    name: gpu
    work_pool: *gpu
