"""Neural networks that play Casino: their input features, their models and their weights files.

Start at `base.Network`. It takes `inputs.Inputs`, and gives a logit for each entry of
`legal.LegalActions` and a value for each position.
"""
