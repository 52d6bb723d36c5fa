"""Split a prediction into parts that add up: exactly for trees and linear models, or else by sampling."""
