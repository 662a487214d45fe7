"""What every other part needs: the native library, the guard around hooks, and the state of the step."""
