# @package _global_
preset: paper
