# Poisson's equation in a solid from an STL file.
problem:
  domain:
    x: [0, 1]
    y: [0, 1]
    z: [0, 1]
  shapes:
    part: {kind: mesh, file: stl_solid.stl}
  region: part
  fields: [u]
  equations:
    - laplacian(u) = -2*(y*z + x*z + x*y)
  conditions:
    boundary: u = 0
  outputs:
    peak: {max: u}
  reference:
    exact: {u: x*y*z*(1 - x - y - z)}
