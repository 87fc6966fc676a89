defaults:
  - default

app_name: drqv2
template: |-
  Train DrQ-v2, MR.Q, DrQ or RAD on the DeepMind Control Suite. Settings are key=value.

    drqv2 env=cartpole_balance preset=quick    learn on a laptop in minutes
    drqv2 env=cheetah_run agent=rad_sac        or drqv2, mrq, drq, rad_ppo, curl, sac_ae
    drqv2 --config-dir conf agent=NAME         your own method; see docs/methods.md
    drqv2 resume=RUN_DIR                       continue a run
    drqv2 mode=eval run_dir=RUN_DIR            score its policy; mode=export saves it
    drqv2 -m env=walker_run seed=1,2,3         a sweep; --cfg job lists its runs
    drqv2 env=walker_run --cfg job --resolve   print every setting

  docs/configuration.md explains the keys.
