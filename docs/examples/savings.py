"""Prints the year and the balance of a savings account, from a loop in a Session."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()


def before():
    def body(year, balance):
        year = tf.Print(year, [year], "year:")
        balance = tf.Print(balance, [balance], "balance:")
        return year + 1, balance * 1.5

    return tf.while_loop(lambda year, _: year < 4, body, [0, 64.0])


def after():
    def body(year, balance):
        year = tf.Print(year, [year], "year:")
        with tf.control_dependencies([year]):
            balance = tf.Print(balance, [balance], "balance:")
        with tf.control_dependencies([balance]):
            return year + 1, balance * 1.5

    return tf.while_loop(lambda year, _: year < 4, body, [0, 64.0])


if __name__ == "__main__":
    with tf.Session() as session:
        session.run(before())
