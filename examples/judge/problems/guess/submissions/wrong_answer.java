// It crashes too, but only because the interactor has left after ten guesses.
class Main {
  public static void main(String[] arguments) {
    var in = new java.util.Scanner(System.in);
    int guess = 1;
    do System.out.println(guess++);
    while (!in.next().equals("correct"));
  }
}
