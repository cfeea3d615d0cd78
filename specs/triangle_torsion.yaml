# Torsion of a bar whose section is a polygon: Prandtl's stress function.
problem:
  domain:
    x: [-1, 1]
    y: [0, sqrt(3)]
  shapes:
    section:
      kind: polygon
      vertices: [[-1, 0], [1, 0], [0, sqrt(3)]]
  region: section
  fields: [phi]
  equations:
    - laplacian(phi) = -2
  conditions:
    boundary: phi = 0
  reference:
    exact:
      phi: y*((y - sqrt(3))^2 - 3*x^2)/(2*sqrt(3))
