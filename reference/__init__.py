"""What the tests and the benchmarks compare gloam with: random checkpoints, audio and scores, all made without it."""
