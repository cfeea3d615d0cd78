# The AAS paper's point samplers on `two_peaks`, with equal networks, points and steps.
problem: two_peaks
model: {width: 12, max_width: 12, depth: 4}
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
  points.count: [1200]
  seed: [0, 1, 2]
