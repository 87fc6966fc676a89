# The benchmark's tasks and the settings that depend on them, read by ${task:...}.
tiers:
  easy:
    settings: { frames: 1000000, noise_steps: 100000 }
    tasks:
      - cartpole_balance
      - cartpole_balance_sparse
      - cartpole_swingup
      - cup_catch
      - finger_spin
      - hopper_stand
      - pendulum_swingup
      - walker_stand
      - walker_walk
  medium: &medium
    settings: { frames: 3000000, noise_steps: 500000 }
    tasks:
      - acrobot_swingup
      - cartpole_swingup_sparse
      - cheetah_run
      - finger_turn_easy
      - finger_turn_hard
      - hopper_hop
      - quadruped_run
      - quadruped_walk
      - reach_duplo
      - reacher_easy
      - reacher_hard
      - walker_run
  hard:
    settings: { frames: 30000000, noise_steps: 2000000 }
    tasks: [humanoid_stand, humanoid_walk, humanoid_run]

manipulation: &manipulation
  - lift_brick
  - lift_large_box
  - place_brick
  - place_cradle
  - reach_duplo
  - reach_site
  - reassemble_3_bricks_fixed_order
  - reassemble_5_bricks_random_order
  - stack_2_bricks
  - stack_2_bricks_moveable_base
  - stack_2_of_3_bricks_random_order
  - stack_3_bricks
  - stack_3_bricks_random_order

unlisted: *medium
# gym: and factory: environments also get these. They draw themselves, so `render` has no effect.
own: { quick_render: plain }

# preset=small reads quick_render and quick_repeat too, so changing them changes the claims' runs.
# An exception holds for the families in `agents`, or without that for all.
exceptions:
  - agents: [drqv2]
    tasks: [walker_stand, walker_walk, walker_run]
    settings: { batch_size: 512, nstep: 1 }
  - agents: [drqv2]
    tasks: [quadruped_run]
    settings: { replay_capacity: 100000 }
  - agents: [drqv2]
    tasks: [humanoid_stand, humanoid_walk, humanoid_run]
    settings: { lr: 8.0e-5, feature_dim: 100 }
  - agents: [rad_sac, curl]
    tasks: [cheetah_run]
    settings: { lr: 2.0e-4 }
  - tasks: [walker_walk] # for preset=dmc500k
    settings: { rad_aug: crop }
  - tasks: [cartpole_swingup] # RAD's and DrQ's repeats, for the agents and presets that read them
    settings: { action_repeat: 8 }
  - agents: [mrq, mrq_original] # Their quick preset gives the swing-up's repeat to its domain.
    tasks: [cartpole_balance, cartpole_balance_sparse, cartpole_swingup_sparse]
    settings: { quick_repeat: 8 }
  - tasks: [cheetah_run, cup_catch, reacher_easy]
    settings: { action_repeat: 4 }
  - tasks: [walker_stand, walker_walk, walker_run]
    settings: { quick_nstep: 1 }
  - tasks: [walker_stand, walker_walk, walker_run, finger_spin] # RAD's and DrQ's shortest repeat
    settings: { quick_repeat: 2 }
  - tasks: [cartpole_balance]
    settings: { quick_frames: 50000 }
  - agents: [curl, sac_ae]
    tasks: [cartpole_balance]
    settings: { quick_frames: 100000 }
  - tasks: [quadruped_escape, dog_stand, dog_walk, dog_trot, dog_run, dog_fetch]
    settings: { quick_render: plain } # the ray caster cannot draw them
  - tasks: *manipulation
    settings: { quick_render: plain }
  - tasks: [lqr_lqr_2_1, lqr_lqr_6_2] # they have no time limit
    settings: { episode_frames: 1000 }

# How many times smaller zstd makes a domain's renders (84 pixels, render=exact), rounded down from
# measurements with the body in fast motion. Other domains get the lowest.
compression:
  acrobot: 30
  cartpole: 25
  cheetah: 5.5
  cup: 20
  finger: 15
  hopper: 8
  humanoid: 2
  pendulum: 30
  quadruped: 2
  reach: 5
  reacher: 30
  walker: 3.3
