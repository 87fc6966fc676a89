"""Statistics and figures from run folders and published curves, without torch or MuJoCo."""
