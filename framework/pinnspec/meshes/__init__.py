"""Reading and validating STL surfaces and Gmsh meshes."""
