# Torsion of an elliptic shaft: a region given by an inequality, with its stiffness and its peak stress.
problem:
  domain:
    x: [-2, 2]
    y: [-1, 1]
  region: x^2/4 + y^2 < 1
  fields: [phi]
  equations:
    - laplacian(phi) = -2
  conditions:
    boundary: phi = 0
  outputs:
    stiffness: 2*integral(phi)
    peak_stress: {max: norm(grad(phi)), over: boundary}
    stress_per_torque: peak_stress/stiffness
  reference:
    exact: {phi: 0.8*(1 - x^2/4 - y^2)}
