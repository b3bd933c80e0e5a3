name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu  # for the tests of clean installations
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0  # pip clones this repository
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v2  # for llama.cpp
      - name: Let bubblewrap make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
