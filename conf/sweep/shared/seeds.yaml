# @package hydra.sweeper.params
seed: range(1,11)
