name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v3
      - name: Get MNIST for the tests that need real data
        run: >
          curl --fail --silent --show-error --retry 3 --create-dirs --remote-name-all
          --output-dir "$RUNNER_TEMP/mirror/mnist"
          "https://storage.googleapis.com/cvdf-datasets/mnist/{train,t10k}-{images-idx3,labels-idx1}-ubyte.gz"
      - run: .ci/run
        env:
          DEMITASSE_TEST_MIRROR: ${{ runner.temp }}/mirror
