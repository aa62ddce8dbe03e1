# A GitHub workflow for a project that keeps its images and build/ in the repository.
# Copy it to .github/workflows/, and set the repository variable SGH_BUILD to where pip finds sgh-build:
# a wheel's path, or git+URL@COMMIT.
name: sgh-build
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$SGH_BUILD"
        env:
          SGH_BUILD: ${{ vars.SGH_BUILD }}
      - name: Post what changes
        run: |
          sgh-build diff study.yaml --rev "$BASE" --markdown > "$RUNNER_TEMP/diff.md"
          gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/diff.md"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          NUMBER: ${{ github.event.pull_request.number }}
          GH_TOKEN: ${{ github.token }}
      - name: Audit the build
        if: ${{ !cancelled() }}
        run: sgh-build verify study.yaml
