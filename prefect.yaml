# Deployments for a fleet. docs/guides/gpu.md has the set-up.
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
      job_variables:
        env: { DO_NOT_TRACK: "1" }
        # The templates in deploy/pools/ ask for a GPU, unless they are told otherwise.
        device_requests: [] # Docker
        gpus: 0 # Kubernetes
        tolerations: []
    gpu: &gpu
      name: cutline-gpu
      job_variables: # A worker that has lost its GPU fails, and does not go on slowly.
        env: { DO_NOT_TRACK: "1", CUTLINE_DEVICE: cuda }
  # No deployment overlaps itself. Locks in the workspace see to that, and not concurrency limits,
  # whose slots a killed worker keeps.
  # With the colon, `prefect deploy --name FLOW/NAME` can pick one.
  flows:
    caption: &caption
      tags: [cutline]
      entrypoint: cutline.flows.deployments:caption
      parameters:
        paths: ["{{ $CUTLINE_ARCHIVE }}"]
      build:
        - cutline.flows.deployments.require_archive: {}
    archive: &archive # All that `cutline archive add` saved, or one: --param name=NAME
      tags: [cutline]
      entrypoint: cutline.flows.deployments:run_archive
    memory: &memory
      tags: [cutline]
      entrypoint: cutline.flows.deployments:build_memory
    benchmark: &benchmark
      tags: [cutline]
      entrypoint: cutline.flows.deployments:benchmark

deployments:
  - <<: *caption
    name: nightly
    work_pool: *cpu
    schedules:
      - { cron: "0 2 * * *", timezone: UTC, slug: nightly }
  - <<: *caption
    name: gpu
    work_pool: *gpu
  - <<: *archive
    name: cpu
    work_pool: *cpu
  - <<: *archive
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
