# @package hydra.sweeper.params
defaults:
  - shared/seeds

env: ${tier:medium}
