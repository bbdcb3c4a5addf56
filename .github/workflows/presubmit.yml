name: presubmit

on: pull_request

permissions:
  contents: read

concurrency:
  group: presubmit-${{ github.ref }}
  cancel-in-progress: true

jobs:
  presubmit:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The change starts at a merge base.
          persist-credentials: false

      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/disk_cache
          key: bazel-${{ hashFiles('py/kernvet/**', 'third_party/**') }}

      - name: Run the tests that the change affects
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          echo "build --disk_cache=$RUNNER_TEMP/disk_cache" > user.bazelrc
          tools/bazel run //:presubmit -- --base "$BASE" --seconds 3000 --out "$RUNNER_TEMP/presubmit" \
            --everything-on 'third_party/*' --everything-on 'rules/private/install/*'

      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/presubmit/summary.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Annotate the lines
        if: ${{ !cancelled() }}
        continue-on-error: true # A repository may have code scanning turned off.
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/presubmit/results.sarif
          category: kernvet

      - name: Keep the reproducers
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: testlogs
          path: bazel-testlogs/
