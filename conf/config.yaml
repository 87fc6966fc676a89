# The command line beats the preset, which beats the task's settings, which beat the agent's.
# ${task:NAME,DEFAULT} is the task's value of NAME in tasks.yaml, or DEFAULT if it has none.
defaults:
  - _self_
  - optional family: none # An agent's file chooses it, and those that build on it inherit it.
  - agent: drqv2
  - preset: paper
  - optional preset_for_family: ${preset}/${family}
  - optional preset_for_agent: ${preset}/${agent}
  - sweep: null
  - override hydra/help: drqv2
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

mode: train # train, eval or export
run_dir: null # by default runs/TASK_AGENT_seedN
resume: null # a run folder to continue
policy: latest # which policy eval and export use: latest, best or a checkpoint's frame
perturb: [] # visual changes eval also scores under: colors, lighting, camera, background
background:
  folder: null # of images or videos; without one, generated patterns
  floor: false # whether it replaces the floor too
record: null # a folder that eval writes its episodes to, for replay.demos

env: cartpole_swingup
env_kwargs: {} # arguments of a gym: or factory: environment
obs: pixels # state, or both
init_from: null # a run folder or a checkpoint whose weights to start from
aug: none
seed: 1
device: auto
precision: auto # bfloat16 where the hardware has it, else float32
render: exact # exact, raycast, fast or plain
camera: auto # a name, a number or a list; own is a gym: or factory: environment's render()
image_size: 84
frame_stack: 3
action_repeat: 2
episode_frames: ${task:episode_frames,null} # a time limit, if shorter than the task's own

train:
  frames: ${task:frames}
  seed_frames: 0 # frames before the first update
  num_envs: 1
  cuda_graphs: true
  compile: false
  worker_timeout_seconds: 600

replay:
  capacity: ${task:replay_capacity,1000000} # steps
  storage: auto # auto, gpu, ram or disk
  demos: null # a folder of recorded episodes
  demo_share: 0.25 # of each batch

eval:
  every_frames: 10000
  episodes: 10 # 0 turns evaluation off
  workers: auto # processes; 0 evaluates in line
  video: auto # on for pixels, off for states
  video_size: 256

checkpoint:
  every_frames: 100000
  every_minutes: 10
  keep: 2

log:
  wandb_project: null

# Hydra writes no files of its own: the run folder holds everything.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: runs
    subdir: .
