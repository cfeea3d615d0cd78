# The Burgers family with the DATS paper's HyperPINN, trained by Adam.
problem: burgers_family.yaml
model:
  kind: hyper
  depth: 6
  width: 8
  max_width: 8
  activation: tanh
  fourier: 0
  hidden: [64, 32, 16, 16]
  hyper_activation: relu
tasks: {kind: dats, strategy: points, prior: uniform, score: paper, beta: 10, every: 200, floor: 0}
points: {kind: fixed, count: 500}
training:
  optimizer: {kind: adam, learning_rate: 1e-4, warmup: 300}
  steps: 20000
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
