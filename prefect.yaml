# An experiment on a Prefect work pool. Workers need stylecore installed, and the two paths.
#
#   prefect work-pool create stylecore --type process
#   EXPERIMENT=/data/nightly.toml STYLECORE_WORKSPACE=/data/workspace prefect deploy --all
#   DO_NOT_TRACK=1 prefect worker start --pool stylecore
name: stylecore
pull: []
deployments:
  - name: nightly
    entrypoint: stylecore.flows.schedules.tick
    parameters:
      experiment: "{{ $EXPERIMENT }}"
      workspace: "{{ $STYLECORE_WORKSPACE }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    work_pool:
      name: stylecore
      job_variables:
        env:
          DO_NOT_TRACK: "1"
