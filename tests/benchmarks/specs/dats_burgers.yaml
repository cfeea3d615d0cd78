# Task samplers at a low and a high budget, on Burgers at the viscosities that the DATS authors' HyperPINN used.
problem:
  domain:
    x: [-1, 1]
    t: [0, 1]
  fields: [u]
  parameters:
    nu:
      range: [0.0019564, 0.0723263]
      scale: log
      train: [0.0019564, 0.0059411, 0.0082143, 0.0136672, 0.0476861, 0.0723263]
      test: [0.003, 0.03]
  equations:
    - u_t + u*u_x = nu*u_xx
  conditions:
    t = 0: u = -sin(pi*x)
    boundary: u = 0
  reference:
    solver: cole-hopf
points: {kind: rad, conditions: 30}
training: {steps: 120, tolerance: 0, correct: false}
sweep:
  model:
    - {kind: hyper, width: 8, max_width: 8, depth: 3, hidden: [6, 3]}
    - {kind: mad, width: 12, max_width: 12, depth: 4, fine_tune_steps: 0}
  points.count: [50, 400]
  tasks: [uniform, self-paced, {kind: dats, score: paper, strategy: points}, dats]
  seed: [0, 1, 2]
