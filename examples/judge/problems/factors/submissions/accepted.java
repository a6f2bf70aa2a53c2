class Main {
  public static void main(String[] arguments) {
    var in = new java.util.Scanner(System.in);
    int n = in.nextInt(), a = n - 1;
    while (n % a != 0) a--;
    System.out.println(a + " " + n / a);
  }
}
