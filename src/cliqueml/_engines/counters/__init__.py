"""The walk of CatBoost's trees on categories, whose splits may each read several features."""
