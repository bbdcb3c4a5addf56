name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  campaign:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Fuzz every kernel from a new seed
        run: tools/bazel test //kernels/... --test_tag_filters=fuzz --test_arg="--seed=$GITHUB_RUN_NUMBER"

      - name: Validate XLA:GPU and XLA:TPU with no device
        if: ${{ !cancelled() }}
        run: tools/bazel test //py/tests:tpu_compiler //rules/tests:{validated,miscompiled}.equiv_{gpu,tpu}

      - name: Fuzz XLA with generated programs for an hour
        if: ${{ !cancelled() }}
        run: >
          tools/bazel run //:kernvet --
          fuzz --generate --seconds 3600 --seed "$GITHUB_RUN_NUMBER" --out "$RUNNER_TEMP/campaign"

      - name: Keep the reproducers
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: findings
          path: |
            bazel-testlogs/
            ${{ runner.temp }}/campaign

  adoption:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        script: [check_consumer, check_install]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - run: tools/${{ matrix.script }}
