# Convection at five speeds with the DATS paper's HyperPINN, trained by Adam.
problem:
  domain:
    x: [0, 2*pi]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  parameters:
    beta: {range: [1, 9], train: [1, 3, 5, 7, 9], test: [2, 4, 6]}
  equations:
    - u_t + beta*u_x = 0
  conditions:
    t = 0: u = sin(x)
  reference:
    exact:
      u: sin(x - beta*t)
model:
  kind: hyper
  depth: 4
  width: 16
  max_width: 16
  activation: tanh
  fourier: 0
  hidden: [32, 32, 32, 16]
  hyper_activation: relu
tasks: {kind: dats, strategy: points, prior: uniform, score: paper, beta: 10, every: 200, floor: 0}
points: {kind: fixed, count: 100}
training:
  optimizer: {kind: adam, learning_rate: 1e-3, warmup: 300}
  steps: 15000
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
