"""The linearized problem at a trained solution. One solve corrects the solution, and another estimates its error."""
