name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - run: .ci/run

  # These machines have no GPU, so the suite runs on the CPU. Every backend is still built.
  platforms:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      CARGO_INCREMENTAL: "0"
      FUSOR_DEVICE: cpu
    steps:
      # Some fixtures are text whose bytes count.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo test --locked --package fusor-cpu --package fusor-tests --package fusor --features fusor/serde --tests -- --skip conformance_on_the_cpu
      - run: target/debug/conformance --backend cpu --variant plain
      - run: cargo check --locked --workspace

  # The runner has Chrome and its driver. WebGPU runs on SwiftShader.
  browser:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CARGO_INCREMENTAL: "0"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy && rustup default 1.95
      - run: cargo xtask test --platform browser --setup
      - run: cargo clippy --locked --package xtask --features browser -- -D warnings
      - run: cargo clippy --locked --target wasm32-unknown-unknown --package fusor-tests --no-default-features --features wgpu -- -D warnings
      - run: cargo clippy --locked --target wasm32-unknown-unknown --package fusor --features image,ndarray,serde -- -D warnings
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: demo-screenshots
          path: target/wasm32-unknown-unknown/demo-*.png

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # Zig links against an old glibc, so that the wheel installs on older systems than the runner's.
      - if: runner.os == 'Linux'
        run: python -m pip install "maturin[zig]>=1.9.4,<2" && maturin build --release --locked --out wheels --zig --compatibility manylinux2014
      - if: runner.os != 'Linux'
        run: python -m pip install "maturin>=1.9.4,<2" && maturin build --release --locked --out wheels
      - name: Install the wheel and compute with it
        working-directory: wheels
        env:
          FUSOR_DEVICE: cpu
        run: python -m pip install ./*.whl && python -c "import fusor as np; assert float(np.arange(1000.0).sum()) == 499500"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: wheels/*.whl
          if-no-files-found: error
