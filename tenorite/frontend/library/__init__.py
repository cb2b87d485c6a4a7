"""Operations that are easier to read as Python than as IR. They compile like any helper.

Errors skip their lines, and point at the user's call.
"""
