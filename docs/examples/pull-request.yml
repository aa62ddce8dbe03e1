# A GitHub workflow for a project that keeps its images and build/ in the repository.
# Copy it to .github/workflows/, and set SGH_BUILD below.
name: sgh-build
on: pull_request

permissions:
  contents: read
  pull-requests: write

env:
  # Where pip finds sgh-build: a wheel's path, or git+URL@COMMIT. A repository variable would not reach forks.
  SGH_BUILD: git+URL@COMMIT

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
      - name: Show what changes, in the run's summary
        run: |
          sgh-build diff study.yaml --rev "$BASE" --markdown > "$RUNNER_TEMP/diff.md"
          cat "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
      - name: Post it as a comment
        # A pull request from a fork gets a token that cannot write.
        if: ${{ github.event.pull_request.head.repo.full_name == github.repository }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/diff.md"
        env:
          NUMBER: ${{ github.event.pull_request.number }}
          GH_TOKEN: ${{ github.token }}
      - name: Audit the build
        if: ${{ !cancelled() }}
        run: sgh-build verify study.yaml
