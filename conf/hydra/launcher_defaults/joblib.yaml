# @package hydra.launcher
n_jobs: 0 # one run per GPU; without any, one per four cores and at least two
batch_size: "1" # after a few quick jobs, joblib would queue many on one worker
