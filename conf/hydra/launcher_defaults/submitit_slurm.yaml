# @package hydra.launcher
name: drqv2
gpus_per_node: 1
cpus_per_task: 8
mem_gb: 48 # a full pixel replay takes 21 GB
timeout_min: 720
max_num_timeout: 50
signal_delay_s: 300 # the time to save in
additional_parameters:
  requeue: true # Sites with JobRequeue=0 allow it only when asked.
