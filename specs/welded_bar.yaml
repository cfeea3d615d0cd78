# A bar of two metals from a Gmsh mesh, whose named groups are the locations and the materials.
problem:
  domain:
    x: [0, 0.046]
    y: [0, 0.038]
  shapes:
    bar: {kind: mesh, file: welded_bar.msh, scale: 0.001}
  region: bar
  fields: [T]
  define:
    k: where(copper, 400, 50)
    s: 0.8*(x - 0.006) + 0.6*y
    flux: 80/(0.02/50 + 0.03/400)
  equations:
    - div(k*grad(T)) = 0
  conditions:
    hot: T = 100
    cold_end: T = 20
    walls: T_n = 0
  outputs:
    heat_flow: {integral: k*T_n, over: hot}
    T_joint: {mean: T, over: joint}
    T_copper: {mean: T, within: copper}
  reference:
    exact:
      T: where(s < 0.02, 100 - flux*s/50, 20 + flux*(0.05 - s)/400)
