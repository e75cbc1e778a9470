"""The accuracy table of Oza and Russell, "Online Bagging and Boosting" (2001)."""
