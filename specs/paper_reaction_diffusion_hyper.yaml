# Nine reaction-diffusion problems with the DATS paper's HyperPINN, trained by Adam.
problem:
  domain:
    x: [0, 2*pi]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  parameters:
    nu: {range: [1, 5], train: [1, 3, 5], test: [2, 4]}
    rho: {range: [1, 5], train: [1, 3, 5], test: [2, 4]}
  equations:
    - u_t = nu*u_xx + rho*u*(1 - u)
  conditions:
    t = 0: u = exp(-(x - pi)^2/(2*(pi/4)^2))
  reference:
    solver: spectral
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
points: {kind: fixed, count: 20}
training:
  optimizer: {kind: adam, learning_rate: 1e-3, warmup: 300}
  steps: 10000
  precision: float32
  window: false
  tolerance: 0
  correct: false
  max_seconds: 36000
