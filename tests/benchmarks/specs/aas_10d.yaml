# The AAS paper's point samplers on `peak_10d`, with equal networks, points and steps.
problem: peak_10d
model: {width: 20, max_width: 20, depth: 2}
training: {steps: 120, tolerance: 0, correct: false}
sweep:
  points:
    - {kind: fixed}
    - {kind: random}
    - {kind: rar}
    - {kind: das, strategy: grow, warm_start: false, uniform: 0, spacing_power: 0}
    - {kind: das, strategy: replace, warm_start: false, uniform: 0, spacing_power: 0}
    - {kind: aas, warm_start: false, uniform: 0, spacing_power: 0}
    - {kind: aas}
  points.count: [1500]
  seed: [0, 1, 2]
